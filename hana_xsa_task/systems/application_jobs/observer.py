"""The quirks of the application jobs service, as its replies show them."""

from typing import Any

from ...model.runs import Snapshot
from ...transport.client import Client
from ...transport.wire import Reply
from ..observer import Observer
from .odata import ROOT, OData, literal


class ApplicationJobsObserver(Observer):
    unknown_id = f"{'0' * 32}/00000000"

    def __init__(self, client: Client, odata: OData) -> None:
        super().__init__(client)
        self._odata = odata

    def probe(self, snapshot: Snapshot) -> None:
        if snapshot.listing:
            nothing = f"{ROOT}JobHeaderSet?$filter=JobTemplateName%20eq%20{literal('-')}"
            self.quirks["filtering"] = next(self._odata.rows(nothing, bool), None) is None

    def _see(self, path: str, reply: Reply, document: Any) -> None:
        if "JobStatusGet" in path and "error" in document:
            self.quirks["nested_errors"] = not document["error"]["code"].startswith("APJ_RT/")
        elif "JobStatusGet" in path:
            self.quirks["single_result"] = "list" if "results" in document["d"] else "flat"
        elif "JobTemplateSet" in path and "skiptoken" not in path:
            page = document["d"]
            self.quirks["empty_first_page"] = not page["results"] and "__next" in page
        elif document["d"]["results"] and "__next" in document["d"]:
            self.quirks["paging"] = True
