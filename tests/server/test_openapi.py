import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_fault(site, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(site.base_url.join("openapi.json"))]
    options = ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "0"]
    result = subprocess.run(
        [*command, *options, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 16" in result.stdout
