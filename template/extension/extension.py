"""What a Universal Agent loads. The work is done in hana_xsa_task.universal."""

from collections.abc import Mapping
from typing import Any

import hana_xsa_task_bundle  # type: ignore[import-not-found]
from universal_extension import ExtensionResult, UniversalExtension, ui

hana_xsa_task_bundle.put_first()

from hana_xsa_task.output.report import json_text  # noqa: E402
from hana_xsa_task.universal.extension import ExtensionTask  # noqa: E402


class Extension(UniversalExtension):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._task = ExtensionTask(ui.update_output_fields)

    def extension_start(self, fields: Mapping[str, Any]) -> Any:
        result, outputs = self._task.start(fields)
        return ExtensionResult(
            rc=result.exit_code,
            message=result.status_description,
            output_fields=outputs,
            unv_output=json_text(result),
        )

    def extension_cancel(self) -> None:
        self._task.cancel()
