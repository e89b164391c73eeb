"""Makes indexes of the images in a real registry."""

import json

from cvo.digests import digest_of
from cvo.registry import repository
from cvo.registry.manifests import OCI
from cvo.registry.references import Reference


async def put_index(registry, *entries):
    """Each entry is a platform, or None, and an image by digest. Returns the index's name by digest."""
    descriptors = []
    for platform, image in entries:
        descriptor = {
            "mediaType": registry.manifest(image)["mediaType"],
            "digest": image.partition("@")[2],
            "size": registry.blob(image).stat().st_size,
        }
        if platform:
            parts = zip(("os", "architecture", "variant"), platform.split("/"), strict=False)
            descriptor["platform"] = dict(parts)
        descriptors.append(descriptor)
    content = json.dumps({"schemaVersion": 2, "mediaType": OCI.listing, "manifests": descriptors}).encode()
    reference = Reference.parse(entries[0][1]).at(digest_of(content))
    async with repository.connect(reference, registry.access) as target:
        await target.put_manifest(reference.digest, OCI.listing, content)
    return str(reference)
