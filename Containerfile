# The operator, with no release. A release's image is FROM this one, plus COPY release/ /release-manifests/.
ARG BASE=python:3.13-slim
# BASE with a shell and pip, for a BASE that lacks them.
ARG BUILDER=${BASE}

FROM ${BUILDER} AS build
ENV PIP_CONSTRAINT=/src/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# py-rattler serves only `cvo cluster up`. kubernetes.aio, a third of the whole, serves nothing.
RUN python3 -c "import tomllib; needs = tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies']; \
print(*(need for need in needs if not need.startswith('py-rattler')), sep='\n')" > requirements.txt \
 && python3 -m venv --without-pip /opt/cvo \
 && python3 -m pip --python /opt/cvo/bin/python install --quiet --no-compile --requirement requirements.txt \
 && rm -rf /opt/cvo/lib/python3*/site-packages/kubernetes/aio \
 && python3 -m compileall -q -j 0 /opt/cvo/lib
COPY README.md LICENSE ./
COPY cvo cvo
RUN python3 -m pip --python /opt/cvo/bin/python install --quiet --no-deps .

FROM ${BASE}
# With its bytecode, which a read-only filesystem could not keep otherwise.
COPY --from=build /opt/cvo /opt/cvo
ENV PATH=/opt/cvo/bin:$PATH
USER 65532:65532
ENTRYPOINT ["cvo"]
