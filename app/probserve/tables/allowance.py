"""What reading a table may take. A server sets limits, and the library has only its machine's."""

from probserve import machine
from probserve.errors import TooLarge
from probserve.fields import GROUPS
from probserve.settings import Limits


class Allowance:
    limits: Limits | None = None

    def claim(self, size: int) -> None:
        """Comes before work whose memory, in bytes, does not follow from the table's size."""
        if size > machine.usable_memory():
            raise TooLarge(
                "The formula's design, or the parameters, do not fit this machine's memory."
            )

    def check_time(self) -> None:
        """Raises once the work is no longer wanted."""

    def check_groups(self, results: int) -> None:
        if self.limits:
            what = "The number of results for these groups"
            self.limits.check("max_json_reply_elements", results, what, GROUPS.name)
