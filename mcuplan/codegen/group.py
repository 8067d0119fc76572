"""Renders the header with which several compiled models take turns on one arena."""

from collections.abc import Mapping

from mcuplan.codegen.jinja import environment
from mcuplan.installation import VERSION
from mcuplan.plans import ModelGroup


def with_group(group: ModelGroup, files: Mapping[str, str]) -> dict[str, str]:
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
