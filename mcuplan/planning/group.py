"""Plans models that take turns on the same memory, so that every pool's limit holds for all of them together."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcuplan.embedding.limits import with_stored_limits
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.files import read_text
from mcuplan.integers import round_up
from mcuplan.ir.graph import Model
from mcuplan.memory.problem import Pool
from mcuplan.names import model_name
from mcuplan.options import Options
from mcuplan.planning import make_plan, usable_pools
from mcuplan.planning.regions import member_names
from mcuplan.plans import Member, ModelGroup, Plan, PoolUse

_LATEST_SCHEMA = 1


def plan_group(name: str, sources: Sequence[Model | Path], options: Options) -> ModelGroup:
    """A source is a model, or the JSON report of one that is compiled already.

    Models are planned in turn, each with the room that the reports and the earlier models have left in each pool.
    An internal workspace pool becomes the group's, which lends it to a model like any other.
    """
    if not sources:
        raise UsageError("a group needs at least one model")
    pools, plans = usable_pools(options), []
    members = {at: _read_member(source) for at, source in enumerate(sources) if isinstance(source, Path)}
    for at, source in enumerate(sources):
        if isinstance(source, Model):
            plans.append(_plan_beside(list(members.values()), source, options, pools))
            members[at] = _member_of(plans[-1])
    names = member_names(pools)
    internal = {names[pool.name]: pool for pool in pools if pool.kind == "workspace" and pool.is_internal and plans}
    group = ModelGroup(model_name(name, name), [members[at] for at in sorted(members)], plans, internal)
    _check_members(group)
    _check_limits(group.members)
    return group


def _plan_beside(others: Sequence[Member], model: Model, options: Options, pools: Sequence[Pool]) -> Plan:
    kept = _kept_bytes(others)

    def remainder(pool: Pool) -> Pool:
        if pool.size_hint_bytes is not None:
            pool = replace(pool, size_hint_bytes=max(0, pool.size_hint_bytes - kept[pool.name]))
        return replace(pool, is_internal=False, section=None) if pool.kind == "workspace" else pool

    try:
        return make_plan(model, with_stored_limits(options, model), list(map(remainder, pools)))
    except DoesNotFitError as error:
        limited = [pool.name for pool in pools if pool.size_hint_bytes is not None and kept[pool.name]]
        notes = [f"the group's other models already take {kept[name]:,} bytes of pool {name!r}" for name in limited]
        raise DoesNotFitError("\n  ".join([str(error), *notes])) from None


def _kept_bytes(members: Sequence[Member]) -> Counter[str]:
    """By pool, the bytes that the members keep to themselves: their constants, and the workspaces that they own."""
    kept = Counter[str]()
    for member in members:
        alignment = max(pool.alignment for pool in member.pools)  # The generated C aligns all of its pools alike.
        kept.update({pool.name: round_up(pool.bytes, alignment) for pool in member.pools if not pool.can_be_shared})
    return kept


def _check_members(group: ModelGroup) -> None:
    names = Counter(name.lower() for name in (group.name, *(member.name for member in group.members)))
    for name in (name for name, times in names.items() if times > 1):
        raise UsageError(f"a group and its models all need names of their own, but two are called {name!r}")
    for member in group.members:
        if not any(pool.can_be_shared for pool in member.pools):
            raise UsageError(f"{member.name} owns all its pools, so it has none to share: pass its model file")


def _check_limits(members: Sequence[Member]) -> None:
    """Only members that were compiled beforehand can fail this. Where their limits differ, the largest counts."""
    uses = [(member.name, pool) for member in members for pool in member.pools]
    limits = sorted((pool.name, pool.limit_bytes) for _, pool in uses if pool.limit_bytes is not None)
    for name, limit in dict(limits).items():
        shared = max((pool.bytes for _, pool in uses if pool.name == name and pool.can_be_shared), default=0)
        kept = {model: pool for model, pool in uses if pool.name == name and not pool.can_be_shared}
        if (needed := shared + sum(pool.bytes for pool in kept.values())) > limit:
            parts = [f"{model} keeps {pool.bytes:,} to itself" for model, pool in kept.items()]
            parts += [f"the models share {shared:,}"] if shared else []
            raise DoesNotFitError(
                f"the group needs {needed:,} bytes of pool {name!r}, which has {limit:,}: {', '.join(parts)}\n"
                "  give the group the models' files in place of their reports, so that it can plan them together"
            )


def _member_of(plan: Plan) -> Member:
    """Its limits are left out, since they are only what the others had left it, and it was planned within them."""
    uses = [
        PoolUse(each.name, each.member, each.kind, each.size, None, each.alignment, each.is_internal)
        for each in plan.regions
    ]
    return Member(plan.name, uses)


def _read_member(path: Path) -> Member:
    text = read_text(path)
    try:
        report = json.loads(text)
        if report["schema_version"] > _LATEST_SCHEMA:
            raise UsageError(f"{path}: it was written by a later mcuplan")
        member = Member(report["name"], [PoolUse(*map(pool.__getitem__, PoolUse._fields)) for pool in report["pools"]])
        if not all(name.isidentifier() for name in (member.name, *(pool.member for pool in member.pools))):
            raise ValueError("a name is no C identifier")
        if min(min(pool.bytes, pool.alignment - 1, pool.limit_bytes or 0) for pool in member.pools) < 0:
            raise ValueError("its pools have impossible sizes")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path}: it is not a report that `mcuplan compile` wrote ({error})") from error
    return member
