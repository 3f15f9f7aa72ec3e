"""Samples as one typed table, for tests of the steps that follow reading."""

from discrepant._table.load import build_table, read_samples
from discrepant._table.roles import Roles


def load_table(*samples, **roles):
    return build_table(read_samples(samples), Roles.checked(**roles))[0]
