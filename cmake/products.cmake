# What users get: libtare, libtare-compiler and the tare command.

# A shared library of the layers WHOLE, and of what they need from the layers USED. It exports the TARE_API functions
# of HEADERS as version TARE_0. Whatever else is visible, which is base, gets a version that no other release accepts.
function(tare_add_shared_library target name)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "HEADERS;WHOLE;USED")
    set(exports "")
    foreach(header IN LISTS arg_HEADERS)
        set(path ${PROJECT_SOURCE_DIR}/include/tare/${header})
        if(NOT EXISTS ${path})
            continue()
        endif()
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} text)
        string(REGEX MATCHALL "\nTARE_API [^(]*" declarations "${text}")
        foreach(declaration IN LISTS declarations)
            string(REGEX MATCH "[a-z0-9_]+$" function "${declaration}")
            string(APPEND exports "        ${function};\n")
        endforeach()
    endforeach()
    set(script ${PROJECT_BINARY_DIR}/generated/lib${name}.map)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/exports.map.in ${script} @ONLY)

    add_library(${target} SHARED ${PROJECT_SOURCE_DIR}/include/tare/types.h)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME ${name} LINKER_LANGUAGE C LINK_DEPENDS ${script} INSTALL_RPATH $ORIGIN)
    if(NOT SKBUILD) # a wheel cannot hold symbolic links
        set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    endif()
    target_include_directories(${target} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} PRIVATE -Wl,--whole-archive ${arg_WHOLE} -Wl,--no-whole-archive ${arg_USED})
    target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:--gc-sections)
    if(NOT TARE_SANITIZE) # clang leaves a sanitizer's functions to the program
        target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
endfunction()

tare_add_shared_library(libtare tare HEADERS types.h tare.h WHOLE tare_runtime tare_base USED tare_formats)

set(compiler_layers ${TARE_STACK_driver})
list(REMOVE_ITEM compiler_layers tare_driver tare_runtime tare_base)
tare_add_shared_library(libtare-compiler tare-compiler HEADERS compiler.h WHOLE tare_driver USED ${compiler_layers})
target_link_libraries(libtare-compiler PUBLIC libtare)

# The command's parts are a library of their own, so that tests can call them.
file(GLOB cli_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(tare_cli STATIC ${cli_sources} ${PROJECT_SOURCE_DIR}/include/tare/types.h)
set_target_properties(tare_cli PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(tare_cli PUBLIC tare_system)
target_compile_definitions(tare_cli PUBLIC TARE_PROJECT_VERSION="${PROJECT_VERSION}")

file(GLOB cli_main CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/main.c)
if(cli_main)
    add_executable(tare ${cli_main})
    target_link_libraries(tare PRIVATE tare_cli ${TARE_STACK_driver})
endif()
