"""What a Universal Agent loads. The work is done in hana_xsa_task.universal."""

from collections.abc import Mapping
from typing import Any

from universal_extension import ExtensionResult, UniversalExtension, ui

from hana_xsa_task.universal.extension import ExtensionTask


class Extension(UniversalExtension):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._task = ExtensionTask(ui.update_output_fields)

    def extension_start(self, fields: Mapping[str, Any]) -> Any:
        result, outputs = self._task.run(fields)
        return ExtensionResult(
            rc=result.exit_code,
            message=result.status_description,
            output_fields=outputs,
            unv_output=result.to_json(),
        )

    def extension_cancel(self) -> None:
        self._task.cancel()
