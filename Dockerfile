FROM python:3.11.14-bookworm AS build
WORKDIR /src
COPY . .
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels ".[avro,protobuf,json-schema,msk]"

FROM python:3.11.14-slim-bookworm
# The last command fails the build if the wheel fell back to interpreted code.
RUN --mount=type=bind,from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index --no-deps /wheels/*.whl \
    && useradd --uid 10001 --no-create-home twostack \
    && install --directory --owner 10001 --mode 700 /var/lib/twostack \
    && version=$(twostack --version) && echo "$version" | grep -F '(compiled)'
USER 10001
EXPOSE 9464
ENTRYPOINT ["twostack"]
CMD ["--help"]
