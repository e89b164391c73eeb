"""Tells a redactor of the Secrets in a release's files."""

from cvo.objects import SECRET
from cvo.payload.selected_payload import Payload
from cvo.redact import Redactor


def hide_payload_secrets(redactor: Redactor, payload: Payload) -> None:
    """Also those that are left out or unmanaged: someone else may have applied them."""
    release = payload.release
    redactor.add_public([release.version, release.image, *(task.identity.ref for task in payload.tasks)])
    for manifest in (*payload.included, *(manifest for manifest, _ in payload.excluded)):
        if manifest.identity.type == SECRET:
            redactor.add_secret(manifest.identity, manifest.body())
