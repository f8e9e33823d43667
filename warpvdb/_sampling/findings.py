"""A pickled `Result` of an earlier release looks for its findings' class here."""

from warpvdb._solid.findings import Findings as Findings
