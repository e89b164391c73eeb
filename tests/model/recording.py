"""Records every change to a story's objects, from the API server's own watches."""

import asyncio
import json
import ssl
import threading
from typing import NamedTuple

import aiohttp

from tests.model.releases import GROUP
from tests.support.waiting import eventually


class Change(NamedTuple):
    revision: int
    """The resourceVersion. With one etcd, it orders the changes of all kinds."""
    key: tuple
    """The kind and the name."""
    obj: dict
    gone: bool = False

    @property
    def uid(self):
        return self.obj["metadata"]["uid"]


def _collections(ns):
    """By kind, the path and the query."""
    core, apps = f"/api/v1/namespaces/{ns}", f"/apis/apps/v1/namespaces/{ns}"
    roots = dict.fromkeys(("ConfigMap", "Secret", "Service", "Pod", "PersistentVolumeClaim"), core)
    roots |= dict.fromkeys(("Deployment", "StatefulSet"), apps)
    roots |= dict.fromkeys(("ClusterVersion", "ClusterOperator"), "/apis/config.openshift.io/v1")
    roots |= {"Job": f"/apis/batch/v1/namespaces/{ns}", "Widget": f"/apis/{GROUP}/v1/namespaces/{ns}"}
    roots |= {"Namespace": "/api/v1", "CustomResourceDefinition": "/apis/apiextensions.k8s.io/v1"}
    names = {"Namespace": ns, "CustomResourceDefinition": f"widgets.{GROUP}"}
    return {
        kind: (
            f"{root}/{kind.lower()}s",
            {"fieldSelector": f"metadata.name={names[kind]}"} if kind in names else {},
        )
        for kind, root in roots.items()
    }


class Recording:
    def __init__(self, cluster, ns):
        self._cluster, self._collections = cluster, _collections(ns)
        self._changes, self._latest = [], {}
        self._thread = self._loop = self._stop = self._error = None

    def start(self, back_to=0):
        """`back_to` is the revision of a restored snapshot. What came after it never happened."""
        earlier, self._changes, self._latest = self.changes(), [], {}
        for change in earlier:
            if change.revision <= back_to:
                self._add(change)
        revisions = {}
        for kind in self._collections:
            revisions[kind], listed = self._list(kind)
            for key, change in list(self._latest.items()):
                if key[0] == kind and key not in listed and not change.gone:
                    self._add(change._replace(revision=revisions[kind], gone=True))
            for key, change in listed.items():
                if key not in self._latest or self._latest[key].revision != change.revision:
                    self._add(change)
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._run(revisions)])
        self._thread.start()

    def stop(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()
            self._loop.close()
            self._thread = None

    def changes(self):
        return sorted(self._changes, key=lambda change: change.revision)

    def live(self, kind):
        """The objects of that kind, as far as the watch has come."""
        assert not self._error, f"a watch of the test has failed: {self._error!r}"
        return [c.obj for c in list(self._latest.values()) if c.key[0] == kind and not c.gone]

    def catch_up(self):
        """Returns a revision of this moment, once all changes up to it are recorded."""
        lists = {kind: self._list(kind) for kind in self._collections}

        def lagging():
            latest = dict(self._latest)
            return [
                key
                for kind, (revision, listed) in lists.items()
                for key in listed.keys() | {key for key in latest if key[0] == kind}
                if not _has_reached(latest.get(key), listed.get(key), revision)
            ]

        eventually(lambda: not lagging(), lambda: f"no news of {lagging()}: {self._error!r}", pause=0.005)
        return min(revision for revision, _ in lists.values())

    def _list(self, kind):
        path, query = self._collections[kind]
        reply = self._cluster.request("GET", path, check=False, **query)
        if reply.status_code == 404:  # The last uninstall removes cvo's own kinds.
            return self._list("Namespace")[0], {}
        assert reply.ok, reply.text
        reply = reply.json()
        changes = (_change(kind, obj) for obj in reply["items"])
        return int(reply["metadata"]["resourceVersion"]), {change.key: change for change in changes}

    def _add(self, change):
        self._changes.append(change)
        self._latest[change.key] = change

    async def _run(self, revisions):
        tls = ssl.create_default_context(cafile=self._cluster.folder.path / "ca.crt")
        tls.load_cert_chain(*self._cluster.client_certificate)
        connector, timeout = aiohttp.TCPConnector(ssl=tls), aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            watches = [asyncio.create_task(self._watch(session, *each)) for each in revisions.items()]
            await self._stop.wait()
            for watch in watches:
                watch.cancel()
            await asyncio.wait(watches)

    async def _watch(self, session, kind, revision):
        path, query = self._collections[kind]
        try:
            while True:
                params = query | {"watch": "true", "resourceVersion": revision}
                async with session.get(self._cluster.server + path, params=params) as reply:
                    if reply.status == 404:
                        return
                    async for line in reply.content:
                        event = json.loads(line)
                        assert event.get("type") in ("ADDED", "MODIFIED", "DELETED"), event
                        self._add(change := _change(kind, event["object"], event["type"] == "DELETED"))
                        revision = change.revision
        except Exception as error:
            self._error = error


def _change(kind, obj, gone=False):
    return Change(int(obj["metadata"]["resourceVersion"]), (kind, obj["metadata"]["name"]), obj, gone)


def _has_reached(recorded, listed, revision):
    if listed:
        return bool(recorded) and recorded.revision >= listed.revision
    return recorded.gone or recorded.revision > revision
