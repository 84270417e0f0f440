"""Pipeline options that do not parse the command line again at every look."""

from typing import cast

from apache_beam.options.pipeline_options import PipelineOptions


class RememberedViews(PipelineOptions):
    """Building the job asks for some 600 views, which is a third of a small run. All share one set of values."""

    def view_as[Options: PipelineOptions](self, cls: type[Options]) -> Options:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return cast(Options, views[cls])
