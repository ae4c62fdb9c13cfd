FROM python:3.11.11-slim-bookworm

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY a2a_temporal /src/a2a_temporal
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -r /src

# A new volume on /data takes its owner from this folder.
RUN useradd --uid 10001 --create-home a2a && install -d -o a2a -g a2a /data
USER 10001
WORKDIR /home/a2a
ENV PYTHONUNBUFFERED=1

EXPOSE 8000
CMD ["a2a-temporal", "--help"]
