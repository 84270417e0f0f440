"""Pages for seeing, hearing and judging what a lake holds."""

from birdseg_transforms.review.report.naming import write_naming_page
from birdseg_transforms.review.report.page import write_report
from birdseg_transforms.review.report.rendering import Reported

__all__ = ["Reported", "write_naming_page", "write_report"]
