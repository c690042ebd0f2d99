"""One HTML page that says whether a translator and a policy are fit to deploy."""

from sim2real_env.report.page import write_report

__all__ = ["write_report"]
