# Defines mcuplan_add_model() and the other functions of docs/build-systems.md.
include_guard(GLOBAL)
cmake_policy(VERSION 3.19...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/python.cmake")

function(_mcuplan_reject_leftovers function)
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}: unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT ARG_MODEL)
    message(FATAL_ERROR "${function}: MODEL <file> is missing")
  endif()
endfunction()

# Adds each of these keywords that the caller gave, such as CHIP, to ARG_OPTIONS as a flag.
function(_mcuplan_keywords_to_options)
  foreach(keyword IN LISTS ARGN)
    if(ARG_${keyword})
      string(TOLOWER "--${keyword}" flag)
      list(APPEND ARG_OPTIONS ${flag} "${ARG_${keyword}}")
    endif()
  endforeach()
  set(ARG_OPTIONS "${ARG_OPTIONS}" PARENT_SCOPE)
endfunction()

# The files that a command on this model reads under ARG_OPTIONS, and mcuplan's own.
function(_mcuplan_inputs result model)
  get_property(inputs GLOBAL PROPERTY MCUPLAN_SOURCES)
  list(APPEND inputs "${model}")
  foreach(pattern "pools[=;]([^;]+)" "custom-spec[=;]([^;]+)" "front-end[=;]([^;]+)" "inputs[=;]([^;]+)" "test[=;]([^;]+)"
                  "chip[=;]([^;]+\\.toml)")
    if(";${ARG_OPTIONS}" MATCHES ";--${pattern}")
      get_filename_component(file "${CMAKE_MATCH_1}" ABSOLUTE)
      list(APPEND inputs "${file}")
    endif()
  endforeach()
  # An ONNX model may keep its weights in other files, and retraining then changes only those.
  if(model MATCHES "\\.onnx$" AND EXISTS "${model}")
    get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
    execute_process(COMMAND ${python} -c "import sys, mcuplan\nprint(*mcuplan.load(sys.argv[1]).weight_files, sep='\\n')" "${model}"
                    OUTPUT_VARIABLE weight_files OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    string(REPLACE "\n" ";" weight_files "${weight_files}")
    list(APPEND inputs ${weight_files})
  endif()
  set(${result} "${inputs}" PARENT_SCOPE)
endfunction()

# Make and Ninja must know the names of the generated files before there are any.
function(_mcuplan_model_name result model given)
  get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
  get_filename_component(stem "${model}" NAME_WLE)
  execute_process(
    COMMAND ${python} -c "import sys, mcuplan.names as n\nprint(n.model_name(sys.argv[1][1:] or None, sys.argv[2]))"
            "=${given}" "${stem}"
    OUTPUT_VARIABLE name OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# Writes down how the library is compiled, in the form that mcuplan/cli/for_cmake.py reads. This runs at the end of the
# directory, when CMAKE_C_FLAGS has its last value. The expressions also see what linked targets contribute.
function(_mcuplan_describe_compiler library file)
  set(flags "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS}")
  if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
    string(APPEND flags " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
  endif()
  foreach(configuration IN LISTS CMAKE_CONFIGURATION_TYPES CMAKE_BUILD_TYPE)
    string(TOUPPER "${configuration}" upper)
    string(APPEND flags " $<$<CONFIG:${configuration}>:${CMAKE_C_FLAGS_${upper}}>")
  endforeach()
  string(APPEND flags " $<TARGET_PROPERTY:COMPILE_FLAGS>")
  string(APPEND flags " $<$<BOOL:$<TARGET_PROPERTY:POSITION_INDEPENDENT_CODE>>:-fPIC>")
  file(GENERATE OUTPUT "${file}" CONTENT "${CMAKE_C_COMPILER}\n${flags}\n$<JOIN:$<TARGET_PROPERTY:COMPILE_OPTIONS>,\n>\n"
       CONDITION "$<COMPILE_LANGUAGE:C>" TARGET ${library})
endfunction()

function(mcuplan_add_model library)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;NAME;TARGET;CHIP" "OPTIONS")
  _mcuplan_reject_leftovers(mcuplan_add_model)
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  _mcuplan_model_name(name "${model}" "${ARG_NAME}")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/mcuplan_models/${library}")

  _mcuplan_keywords_to_options(CHIP)
  _mcuplan_inputs(inputs "${model}")

  # for_cmake.py adds the options that the compiler's flags call for. Only gcc and clang can be asked.
  get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
  set(module mcuplan)
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC AND (ARG_TARGET OR ";${ARG_OPTIONS}" MATCHES ";--(target|chip)"))
    set(compiler "${folder}/compiler$<CONFIG>.txt")
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _mcuplan_describe_compiler [[${library}]] [[${compiler}]])")
    set(module mcuplan.cli.for_cmake "${compiler}")
    list(APPEND inputs "${compiler}")
  elseif(ARG_TARGET STREQUAL "auto")
    set(ARG_TARGET portable)
  endif()
  if(ARG_TARGET)
    list(PREPEND ARG_OPTIONS --target "${ARG_TARGET}")
  endif()

  set(files "${folder}/${name}.c" "${folder}/${name}.h" "${folder}/${name}.json")
  add_custom_command(
    OUTPUT ${files}
    COMMAND ${python} -m ${module} compile "${model}" -o "${folder}" --name "${name}" ${ARG_OPTIONS}
    # mcuplan leaves an unchanged file alone, which Make would take to be out of date for ever.
    COMMAND "${CMAKE_COMMAND}" -E touch ${files}
    DEPENDS ${inputs}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${library} STATIC ${files})
  target_include_directories(${library} PUBLIC "${folder}")
  target_compile_features(${library} PRIVATE c_std_99)
  if(CMAKE_C_COMPILER_ID MATCHES "^(GNU|Clang|AppleClang)$" AND NOT MSVC)
    target_compile_options(${library} PRIVATE -ffunction-sections -fdata-sections)
    target_link_libraries(${library} PUBLIC m)
    if(CONFIG_MINIMAL_LIBC)
      # Zephyr then links libgcc first, but the math functions need its soft float after them.
      target_link_libraries(${library} PUBLIC gcc)
    endif()
  endif()
  set_target_properties(${library} PROPERTIES
    MCUPLAN_MODULE "${module}" MCUPLAN_MODEL "${model}" MCUPLAN_OPTIONS "${ARG_OPTIONS}"
    MCUPLAN_REPORT "${folder}/${name}.json")
endfunction()

function(mcuplan_quantize output)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;INPUTS;TARGET;CHIP" "OPTIONS")
  _mcuplan_reject_leftovers(mcuplan_quantize)
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  get_filename_component(output "${output}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  _mcuplan_keywords_to_options(INPUTS TARGET CHIP)
  _mcuplan_inputs(inputs "${model}")
  get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
  add_custom_command(
    OUTPUT "${output}"
    COMMAND ${python} -m mcuplan quantize "${model}" -o "${output}" ${ARG_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E touch "${output}"
    DEPENDS ${inputs}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Quantising ${ARG_MODEL}"
    VERBATIM)
endfunction()

function(mcuplan_add_verify_test test)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "LIBRARY;MODEL;NAME;TARGET;CHIP" "OPTIONS")
  set(folder "${CMAKE_CURRENT_SOURCE_DIR}")
  set(module mcuplan)
  if(NOT ARG_LIBRARY AND NOT ARG_MODEL AND TARGET "${test}")
    set(ARG_LIBRARY "${test}")
  endif()
  if(ARG_LIBRARY)
    get_target_property(module ${ARG_LIBRARY} MCUPLAN_MODULE)
    get_target_property(ARG_MODEL ${ARG_LIBRARY} MCUPLAN_MODEL)
    get_target_property(options ${ARG_LIBRARY} MCUPLAN_OPTIONS)
    get_target_property(folder ${ARG_LIBRARY} SOURCE_DIR)
    list(PREPEND ARG_OPTIONS ${options})
  elseif(ARG_TARGET STREQUAL "auto")
    message(FATAL_ERROR "mcuplan_add_verify_test: TARGET auto needs the flags of a LIBRARY")
  endif()
  _mcuplan_reject_leftovers(mcuplan_add_verify_test)
  _mcuplan_keywords_to_options(NAME TARGET CHIP)
  get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  add_test(NAME ${test} COMMAND ${python} -m ${module} verify "${model}" ${ARG_OPTIONS} WORKING_DIRECTORY "${folder}")
endfunction()

function(mcuplan_add_group library)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "NAME" "MODELS")
  if(ARG_UNPARSED_ARGUMENTS OR NOT ARG_MODELS)
    message(FATAL_ERROR "mcuplan_add_group takes <library> MODELS <library>... [NAME <name>]")
  endif()
  _mcuplan_model_name(name "${library}" "${ARG_NAME}")
  set(reports)
  foreach(model IN LISTS ARG_MODELS)
    get_target_property(report ${model} MCUPLAN_REPORT)
    list(APPEND reports "${report}")
  endforeach()

  get_property(python GLOBAL PROPERTY MCUPLAN_PYTHON_COMMAND)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/mcuplan_models/${library}")
  add_custom_command(
    OUTPUT "${folder}/${name}.h"
    COMMAND ${python} -m mcuplan group ${reports} -o "${folder}" --name "${name}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${folder}/${name}.h"
    DEPENDS ${ARG_MODELS}
    COMMENT "Grouping the models of ${name}"
    VERBATIM)
  add_library(${library} INTERFACE "${folder}/${name}.h")
  target_include_directories(${library} INTERFACE "${folder}")
  target_link_libraries(${library} INTERFACE ${ARG_MODELS})
endfunction()
