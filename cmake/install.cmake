# Installs the library as oneDNN is installed, so that programs built or linked for it find this one.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(READ include/oneapi/dnnl/dnnl_config.h config)
string(REGEX MATCHALL "DNNL_VERSION_[A-Z]+ [0-9]+" parts "${config}")
list(TRANSFORM parts REPLACE ".* " "")
list(JOIN parts . dnnl_version)

install(PROGRAMS "${target_directory}/${OXIDNN_PROFILE}/libdnnl.so" TYPE LIB RENAME libdnnl.so.3)
install(DIRECTORY include/ TYPE INCLUDE)
foreach(name libdnnl.so libmkldnn.so)
    file(CREATE_LINK libdnnl.so.3 "${PROJECT_BINARY_DIR}/${name}" SYMBOLIC)
    install(FILES "${PROJECT_BINARY_DIR}/${name}" TYPE LIB)
endforeach()

# ldconfig knows a library only by its soname, so each other name is an empty library that loads the one beside it.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int empty;\n")
foreach(soname libdnnl.so.3.6 libmkldnn.so.0)
    add_library(${soname} SHARED "${PROJECT_BINARY_DIR}/empty.c")
    set_target_properties(${soname} PROPERTIES PREFIX "" SUFFIX "" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
    target_link_options(${soname} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
    target_link_libraries(${soname} PRIVATE dnnl)
    install(TARGETS ${soname})
endforeach()

if(OXIDNN_CXX_HEADERS)
    set(folder "${OXIDNN_CXX_HEADERS}")
    if(EXISTS "${folder}/oneapi/dnnl/dnnl.hpp")
        set(folder "${folder}/oneapi/dnnl")
    endif()
    file(GLOB current "${folder}/dnnl.hpp" "${folder}/dnnl_common.hpp" "${folder}/dnnl_ukernel.hpp")
    file(GLOB old "${OXIDNN_CXX_HEADERS}/mkldnn.hpp")
    if(NOT current AND NOT old)
        message(FATAL_ERROR "OXIDNN_CXX_HEADERS is ${OXIDNN_CXX_HEADERS}, which has no dnnl.hpp or mkldnn.hpp")
    endif()
    if(current)
        file(CONFIGURE OUTPUT dnnl.hpp CONTENT "#include \"oneapi/dnnl/dnnl.hpp\"\n")
        install(FILES "${PROJECT_BINARY_DIR}/dnnl.hpp" TYPE INCLUDE)
    endif()
    install(FILES ${current} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/oneapi/dnnl")
    install(FILES ${old} TYPE INCLUDE)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/dnnl")
configure_package_config_file(cmake/dnnl-config.cmake.in dnnl-config.cmake INSTALL_DESTINATION "${package}"
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(dnnl-config-version.cmake VERSION ${dnnl_version} COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/dnnl-config.cmake" "${PROJECT_BINARY_DIR}/dnnl-config-version.cmake"
    DESTINATION "${package}")

file(RELATIVE_PATH library_to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/dnnl.pc.in dnnl.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/dnnl.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
