#include "base/folder.h"
#include "cli/model.h"

static const tare_option artifact = {"--for", TARE_OPTION_PATH, "OUT.so", "the artifact that the weights are for",
                                     .required = true};
static const tare_option output = {"-o", TARE_OPTION_PATH, "FILE.safetensors", "the file to write", .required = true};

static void run(const tare_arguments *arguments) {
    const char *artifact_path = tare_setting_text(arguments, &artifact);
    const char *output_path = tare_setting_text(arguments, &output);
    if (tare_same_file(artifact_path, output_path)) {
        tare_raise(TARE_INVALID, "writing \"%s\" would overwrite the artifact; choose another output name",
                   output_path);
    }
    tare_compile_options options = tare_compile_options_from(arguments);
    tare_model *model = tare_open_artifact(arguments, artifact_path, NULL, TARE_OPEN_WITHOUT_WEIGHTS);
    tare_raise_if_failed(tare_extract_weights(arguments->model, model, output_path, &options));
}

const tare_command tare_weights_command = {
    .name = "weights",
    .operand = "NEW.onnx",
    .summary = "Take the weights of a re-exported ONNX model, for an existing artifact",
    .details = "The model must have the same structure; its weights may be named and numbered differently.\n"
               "Repeat any --const that the artifact was compiled with.",
    .example = "retrained.onnx --for model.so -o retrained.safetensors",
    .options = (const tare_option *const[]){&artifact, &output, &tare_range_option, &tare_const_option, NULL},
    .run = run};
