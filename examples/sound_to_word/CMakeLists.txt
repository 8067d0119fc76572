# Built like ../cmake.
cmake_minimum_required(VERSION 3.19)
project(sound_to_word C)
enable_testing()
include(../board/board.cmake)

find_package(mcuplan REQUIRED)
mcuplan_add_model(words MODEL ../models/words.tflite TARGET cortex-m4 OPTIONS --front-end ../models/front_end.tflite)

add_firmware(sound_to_word main.c microphone.c)
target_link_libraries(sound_to_word PRIVATE words m)
set_tests_properties(sound_to_word PROPERTIES PASS_REGULAR_EXPRESSION "heard: up trill down down up, and no more")
