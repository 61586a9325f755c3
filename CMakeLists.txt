cmake_minimum_required(VERSION 3.21)
project(oxidnn LANGUAGES C)

set(OXIDNN_PROFILE release CACHE STRING "The cargo profile to build: release or quick")
set(OXIDNN_AGAINST "" CACHE PATH "A oneDNN installation to link the programs against, in place of this library")
set(OXIDNN_CXX_HEADERS "" CACHE PATH "The folder of your own dnnl.hpp, which is then installed with the C headers")

add_library(dnnl INTERFACE)
add_library(DNNL::dnnl ALIAS dnnl)
if(OXIDNN_AGAINST)
    target_include_directories(dnnl INTERFACE "${OXIDNN_AGAINST}/include")
    target_link_libraries(dnnl INTERFACE "${OXIDNN_AGAINST}/lib/libdnnl.so")
else()
    find_program(CARGO cargo REQUIRED)
    set(target_directory "${PROJECT_SOURCE_DIR}/target")
    # The loader looks for the soname, which is not the name that cargo gives the file.
    set(library "${PROJECT_BINARY_DIR}/libdnnl.so.3")
    add_custom_target(cargo_build ALL
        COMMAND "${CARGO}" build --lib --profile "${OXIDNN_PROFILE}" --target-dir "${target_directory}"
        COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${target_directory}/${OXIDNN_PROFILE}/libdnnl.so" "${library}"
        BYPRODUCTS "${library}"
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
        USES_TERMINAL VERBATIM)
    add_dependencies(dnnl cargo_build)
    target_include_directories(dnnl INTERFACE "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(dnnl INTERFACE "${library}")
    include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

function(add_client name)
    add_executable(${name} ${ARGN})
    target_compile_features(${name} PRIVATE c_std_11)
    target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -Werror)
    target_link_libraries(${name} PRIVATE dnnl m pthread dl)
endfunction()

add_client(classify examples/classify/main.c examples/classify/graph.c examples/classify/networks.c)

# Each C file in capi-tests/ is one program and one test.
enable_testing()
file(GLOB tests CONFIGURE_DEPENDS capi-tests/*.c)
foreach(source IN LISTS tests)
    cmake_path(GET source STEM topic)
    add_client(test_${topic} "${source}")
    add_test(NAME ${topic} COMMAND test_${topic})
endforeach()
