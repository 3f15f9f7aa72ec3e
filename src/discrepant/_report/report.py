"""A result in words and figures, ready for any medium."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._notes import Note
from . import terminal
from .blocks import Block, Headline, Paragraph
from .gates import GateResult


@dataclass(frozen=True, repr=False)
class Report:
    """What the command prints and what `--report` writes. It prints as text, and displays in a notebook.

    Attributes:
        verdict: The answer.
        blocks: What was found.
        facts: What was tested and how, as (label, text).
        notes: What a reader of the verdict should know.
        subject: What the report is about, such as the names of the files.
        gates: The outcome of each gate, if any was applied.

    Examples:
        >>> import discrepant as dt
        >>> report = dt.mmd_test(range(20), range(50, 70), rng=0).report(["old", "new"])
        >>> report.verdict.title, report.subject
        ('The samples differ', 'old against new')
    """

    verdict: Headline
    blocks: Sequence[Block] = ()
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    subject: str = ""
    gates: Sequence[GateResult] = ()

    def __post_init__(self) -> None:
        decisive = [note for note in self.notes if isinstance(note, Note) and note.kind == "decisive"]
        verdict = self.verdict._replace(blocks=[*map(Paragraph, decisive), *self.verdict.blocks])
        object.__setattr__(self, "verdict", verdict)
        object.__setattr__(self, "notes", [note for note in self.notes if note not in decisive])

    def to_html(self, command: str = "") -> str:
        """Render one web page, which has no script and fetches nothing.

        Args:
            command: A command that repeats the run, for the foot of the page.

        Returns:
            The page's source. Save it as UTF-8.

        Examples:
            >>> import discrepant as dt
            >>> page = dt.mmd_test(range(20), range(50, 70), rng=0).report().to_html()
            >>> "<h1>The samples differ</h1>" in page
            True
        """
        from . import html

        return html.render(self, command, page=True)

    def to_markdown(self) -> str:
        """Render the gates and the terminal's text as Markdown, for a pull request or a chat message.

        Returns:
            Markdown in which users' text is never markup, a link or a mention.

        Examples:
            >>> import discrepant as dt
            >>> print(dt.mmd_test(range(20), range(50, 70), rng=0).report().to_markdown())
            ## discrepant: The samples differ
            ...
        """
        from . import markdown

        return markdown.render(self)

    def to_junit(self) -> str:
        """Render the gates as JUnit XML, for the test view of a CI server.

        Returns:
            One test case for each column and gate. Save it as UTF-8.

        Examples:
            >>> import discrepant as dt
            >>> x, y = {"age": [20, 30] * 50}, {"age": [20, None] * 50}
            >>> xml = dt.compare(x, y, rules={}, rng=0).report().to_junit()
            >>> 'name="age: breaks"' in xml, 'failures="1"' in xml
            (True, True)
        """
        from . import junit

        return junit.render(self)

    def __repr__(self) -> str:
        return terminal.render(self, colour=False)

    def _repr_html_(self) -> str:
        from . import html

        return html.render(self, page=False)
