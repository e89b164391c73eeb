"""Decides when a given object is a mistake, and says what is wrong with it. Pure."""

import re
from collections.abc import Collection, Iterable

from cvo.apply.errors import invalid_fields
from cvo.apply.schema_check import UnknownField
from cvo.errors import UsageError
from cvo.kube.errors import ApiError, KubeError
from cvo.lint.spelling import meant
from cvo.objects import Identity, Kind

_BAD_FIELD = re.compile(r"failed to create typed patch object|strict decoding error")
_WEBHOOK = re.compile(r"failed calling webhook|conversion webhook for .* failed")
# Many projects each define a few kinds of these groups.
_SHARED_GROUPS = (".openshift.io", ".coreos.com", ".k8s.io", ".x-k8s.io")


def is_about_fields(error: KubeError) -> bool:
    return bool(_BAD_FIELD.search(str(error)))


def refusal(identity: Identity, error: KubeError) -> UsageError:
    if not isinstance(error, ApiError):
        return UsageError(f"the given {identity} could not be sent: {error}")
    advice = ""
    if _WEBHOOK.search(str(error)):
        advice = "A webhook must answer for it. Check that the webhook runs, and read its log."
    return UsageError(f"the given {identity} was refused: {invalid_fields(error)}", advice)


def unknown_fields_error(identity: Identity, fields: Iterable[UnknownField]) -> UsageError:
    return UsageError(
        f"the given {identity} was refused: {'; '.join(map(str, fields))}", "Correct the field, or remove it."
    )


def check_kind(identity: Identity, defined: Collection[Kind]) -> None:
    """Raises UsageError if the kinds that real CRDs define show that this one needs no stand-in."""
    kinds = sorted({kind.name for kind in defined if kind.group == identity.group})
    if not kinds or identity.kind in kinds:
        return
    is_shared = f".{identity.group}".endswith(_SHARED_GROUPS)
    # MachineOSConfig is two slips from MachineConfig, and both are real.
    near = meant(identity.kind, kinds, slips=1 if is_shared else 2)
    problem = f'the given {identity} has the kind "{identity.kind}", which {identity.group} does not have'
    if near:
        raise UsageError(f'{problem}; did you mean "{near}"?')
    if not is_shared:
        raise UsageError(
            f"{problem}; its kinds are {', '.join(kinds)}", "Correct the kind, or give its CRD first."
        )
