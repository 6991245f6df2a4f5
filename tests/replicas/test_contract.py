import re

from stores import run_suite


def test_the_store_keeps_the_contract_of_a_log(store):
    output = run_suite("log/log_contract_test", "--gtest_brief=1", store.contract_env())
    assert re.search(r"tests from 2 test suites ran", output)
