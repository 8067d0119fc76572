"""The HTML page and the SVG map."""

import jinja2

from mcuplan.installation import TEMPLATES
from mcuplan.names import printable
from mcuplan.report import drawing, trade_chart, words
from mcuplan.report.fit import Report


def html_page(report: Report) -> str:
    """One offline page. A layer's "instructions", and the report's "trade_offs" and "planners", show if present."""
    return render("page.html.j2", report)


def svg_map(report: Report) -> str:
    return render("map.svg.j2", report)


def render(template: str, report: Report, **context: object) -> str:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {"number": "{:,}".format, "printable": printable}
    jinja.globals |= {"drawing": drawing, "trade_chart": trade_chart, "words": words, "report": report}
    return jinja.get_template(template).render(context)
