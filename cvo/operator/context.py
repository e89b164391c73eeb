"""What the parts of the resident operator share, for as long as it is the leader."""

from dataclasses import dataclass

from cvo.engine.context import ClusterContext
from cvo.engine.sinks.status import StatusWriter
from cvo.objects import Json
from cvo.operator.settings import Settings


@dataclass(frozen=True, slots=True)
class OperatorContext:
    cluster: ClusterContext
    status: StatusWriter
    settings: Settings

    @property
    def cluster_version(self) -> Json:
        return self.cluster.store.cluster_version.live
