# torch.compile finds its back ends among the installed distributions, so the package in a build folder gets the
# metadata that says where Tare's is.

set(project_file ${PROJECT_SOURCE_DIR}/pyproject.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${project_file})
file(READ ${project_file} project_text)
string(REGEX MATCH "entry-points.torch_dynamo_backends.\n([a-z]+) = \"([^\"]+)\"" entry_point "${project_text}")

set(metadata ${PROJECT_BINARY_DIR}/python/tare_ml.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: tare-ml\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${CMAKE_MATCH_1} = ${CMAKE_MATCH_2}\n")
