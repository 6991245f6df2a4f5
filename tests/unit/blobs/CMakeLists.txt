# tests/replicas/test_blobs.py runs the cases on S3.
armada_test(blob_contract_test SOURCES blob_contract_test.cc LIBRARIES core_os daemon_blobs
            ARGUMENTS --gtest_filter=Folders/*)
target_include_directories(blob_contract_test PRIVATE ../daemon)
