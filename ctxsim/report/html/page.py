"""Fill a template and pack it, with its styles, scripts and data, into one file."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from ctxsim.analysis import words
from ctxsim.files import StrPath, write_atomic
from ctxsim.models import prices_date
from ctxsim.report.html.names import Names
from ctxsim.report.text import printable

MOST_NOTES = 30
_STYLES = ("theme", "page", "overview", "detail")
# One module, in this order: each file uses only what those before it define.
_SCRIPTS = ("words", "dom", "plot", "context", "cost", "map", "request", "detail", "fleet", "tune", "main")


def write_page(path: StrPath, template: str, names: Names, data: dict[str, Any], **parts: Any) -> None:
    """Write a report. `parts` are for the template, and `data` is for the scripts."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"dollars": words.dollars, "tokens": words.tokens, "percent": words.percent}
    environment.filters |= {"plural": words.plural, "count": "{:,}".format, "sentences": _sentences}
    environment.filters |= {"pathless": names.within, "prose": _prose}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    library, script = get_plotlyjs(), _join(_SCRIPTS, "js")
    page = environment.get_template(template).render(
        parts,
        data=msgspec.to_builtins(data),
        style=Markup(_join(_STYLES, "css")),
        library=Markup(library),
        script=Markup(script),
        script_hashes=Markup(" ".join(map(_hash, (library, script)))),
        prices_date=prices_date(),
        most_notes=MOST_NOTES,
    )
    write_atomic(path, page)


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _sentences(text: str) -> list[str]:
    """Return the first sentence and the rest."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z`\d])", text, maxsplit=1)
    return [first, "".join(rest)]


def _prose(text: str) -> Markup:
    """Set a command or a field's name between backticks as code."""
    return Markup(re.sub(r"`([\w .-]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _join(stems: tuple[str, ...], suffix: str) -> str:
    return "\n".join(
        (files(__package__) / "static" / f"{stem}.{suffix}").read_text("utf-8") for stem in stems
    )


def _hash(script: str) -> str:
    """The page's content security policy lets only the scripts run that it lists in this form."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
