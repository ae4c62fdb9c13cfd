"""Reads a metrics page, and the manual's page that lists the metrics."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "monitoring.md").read_text()


class Scrape:
    def __init__(self, text):
        self.text = text
        self.families = list(text_string_to_metric_families(text))

    def __call__(self, name, **labels):
        samples = (sample for family in self.families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
