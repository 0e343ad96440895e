"""Switch Prefect's telemetry off. It starts on import, so this module is imported first."""

import os

SILENCE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

for _name, _value in SILENCE.items():
    os.environ.setdefault(_name, _value)
