"""Renders the header with which several compiled models take turns on one arena."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from mcuplan.codegen.jinja import environment
from mcuplan.errors import UsageError
from mcuplan.installation import VERSION
from mcuplan.plans import Group


def render_group(name: str, reports: Sequence[Mapping[str, Any]]) -> str:
    """The text of the header. It needs only `name` and `pools` of each model's JSON report."""
    (commonest, times), *_ = Counter(each.lower() for each in (name, *(r["name"] for r in reports))).most_common()
    if times > 1:
        raise UsageError(f"a group and its models all need names of their own, but two are called {commonest!r}")
    models = {
        report["name"]: [pool for pool in report["pools"] if pool["kind"] == "workspace" and not pool["is_internal"]]
        for report in reports
    }
    if without := [model for model, pools in models.items() if not pools]:
        raise UsageError(f"{without[0]} owns all its pools, so it has none to share")
    members = list(dict.fromkeys(pool["member"] for pools in models.values() for pool in pools))
    template = environment().get_template("group.h.j2")
    return template.render(
        prefix=name, PREFIX=name.upper(), version=VERSION, models=models, members=members, internal={}
    )


def with_group(group: Group, files: Mapping[str, str]) -> dict[str, str]:
    """The `files` of the group's plans, and its header. The first plan's source also gets the group's own pools."""
    models = {member.name: [pool for pool in member.pools if pool.can_be_shared] for member in group.members}
    host = group.plans[0].name if group.internal_pools else None
    variables = {
        "prefix": group.name,
        "PREFIX": group.name.upper(),
        "version": VERSION,
        "models": models,
        "members": list(dict.fromkeys(pool.member for pools in models.values() for pool in pools)),
        "internal": group.internal_pools,
        "host": host,
    }
    rendered = {**files, f"{group.name}.h": environment().get_template("group.h.j2").render(variables)}
    if host:
        rendered[f"{host}.c"] += environment().get_template("group_pools.c.j2").render(variables)
    return rendered
