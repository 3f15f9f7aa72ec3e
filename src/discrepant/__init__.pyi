from . import kernels as kernels
from . import models as models
from . import plots as plots
from . import testing as testing
from ._choice.choose import choose_model as choose_model
from ._errors import DiscrepantWarning as DiscrepantWarning
from ._errors import InputError as InputError
from ._loading import load as load
from ._sources.options import read as read
from ._stein.check import check as check
from ._stein.ksd import ksd_test as ksd_test
from ._tasks.audit.audit import audit as audit
from ._tasks.changes.changes import changes as changes
from ._tasks.compare.compare import compare as compare
from ._tasks.deep.mmd import deep_mmd_test as deep_mmd_test
from ._tasks.groups.compare import compare_groups as compare_groups
from ._tasks.impact.impact import impact as impact
from ._tasks.mmd.loss import mmd_loss as mmd_loss
from ._tasks.mmd.mmd import mmd2 as mmd2
from ._tasks.mmd.mmd import mmd_test as mmd_test
from ._tasks.mmd.mmd import witness as witness
from ._tasks.monitor.monitor import Monitor as Monitor
from ._tasks.suggest import suggest_rules as suggest_rules
from ._unusual.unusual import unusual_rows as unusual_rows

__version__: str
from ._stein.thinning import stein_thin as stein_thin
from .models._differences.compare import compare_networks as compare_networks
