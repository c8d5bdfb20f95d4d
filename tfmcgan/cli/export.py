"""Write a model as the next version in a folder that TF Serving watches."""

from absl import flags as absl_flags

from tfmcgan.cli import model_flags
from tfmcgan.cli.startup import start_tensorflow
from tfmcgan.locations import check_export_folder


def define(flags: absl_flags.FlagValues) -> None:
    model_flags.define(flags, out="the folder of versions, such as exports/NAME")


def run(flags: absl_flags.FlagValues) -> None:
    model_flags.check(flags)
    folder = check_export_folder(flags.out)
    start_tensorflow()
    from tfmcgan.serving import export

    print(f"wrote {export(flags.model, folder)}")
