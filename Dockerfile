# One image is the command line, a Beam worker and a Dataflow Flex Template launcher. See docs/clusters.md.

# The build fails unless this is the version in constraints.txt.
ARG BEAM_VERSION=2.79.0
ARG PYTHON_IMAGE=python:3.14-slim
ARG BEAM_IMAGE=apache/beam_python3.14_sdk:${BEAM_VERSION}
ARG LAUNCHER_IMAGE=gcr.io/dataflow-templates-base/python314-template-launcher-base:latest

FROM ${BEAM_IMAGE} AS beam
FROM ${LAUNCHER_IMAGE} AS launcher

FROM ${PYTHON_IMAGE} AS packages
ARG BEAM_VERSION
COPY constraints.txt pyproject.toml setup.py README.md /source/
COPY birdseg_transforms /source/birdseg_transforms
RUN python -m venv /opt/birdseg \
    && /opt/birdseg/bin/pip install --no-cache-dir --constraint /source/constraints.txt \
        "/source[classifiers,dataflow,s3]" "apache-beam==${BEAM_VERSION}"

FROM ${PYTHON_IMAGE}
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY --from=packages /opt/birdseg /opt/birdseg
COPY pipelines/entrypoint.sh pipelines/dataflow/flex_template.py /opt/birdseg/

# Beam would otherwise give each worker a new virtual environment, which cannot see this one.
ENV PATH=/opt/birdseg/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
# Kernels are compiled for the processor that they run on, so at first use. Only /tmp need be writable.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/birdseg/flex_template.py
WORKDIR /tmp
ENTRYPOINT ["/bin/sh", "/opt/birdseg/entrypoint.sh"]
