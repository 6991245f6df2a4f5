import re
import subprocess

from harness import BUILD_DIR


def test_the_store_keeps_the_contract_of_a_log(store):
    suite = subprocess.run(
        [BUILD_DIR / "tests/unit/log/log_contract_test", "--gtest_brief=1"],
        env=store.contract_env(),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        check=False,
    )
    assert suite.returncode == 0, (suite.stdout + suite.stderr)[-8000:]
    assert re.search(r"tests from 2 test suites ran", suite.stdout)
