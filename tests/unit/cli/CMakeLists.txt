armada_test(display_test SOURCES display_test.cc LIBRARIES cli_ui)
