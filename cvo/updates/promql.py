"""Asks Prometheus whether a risk's query matches this cluster."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import orjson

from cvo.net import http
from cvo.net.errors import WebError
from cvo.objects import dig, mappings

SECONDS = 60
_MAX_SIZE = 2**20

Answer = bool | str
"""Whether it matches, or why that is not known."""


@dataclass(frozen=True, slots=True)
class Prometheus:
    url: str = ""
    authorities: Path | None = None
    token: Path | None = None

    async def evaluate(self, query: str) -> Answer:
        if not self.url:
            return "no Prometheus is configured; start the operator with --metrics-url"
        try:
            # The files are read each time, since they rotate. It is in the cluster, so no proxy is used.
            egress = http.EgressConfig(
                {}, self.authorities.read_text(errors="replace") if self.authorities else ""
            )
            headers = {"Authorization": f"Bearer {self.token.read_text().strip()}"} if self.token else None
            url = f"{self.url.rstrip('/')}/api/v1/query?{urlencode({'query': query})}"
            reply = orjson.loads(
                await http.get(url, egress, limit=_MAX_SIZE, seconds=SECONDS, headers=headers)
            )
        except (WebError, OSError) as error:
            return f"executing PromQL query: {error}"
        except ValueError:
            return "executing PromQL query: the answer is not JSON, or the token is not one line of text"
        samples = mappings(reply, "data", "result")
        if dig(reply, "data", "resultType") != "vector":
            return "invalid PromQL result type: it must be a vector"
        if len(samples) != 1:
            return f"invalid PromQL result length must be one, but is {len(samples)}"
        match samples[0].get("value"):
            case [_, "0" | "1" as value]:
                return bool(value == "1")
        return "invalid PromQL result: it must be 0 or 1"
