"""Receives OpenTelemetry's OTLP/HTTP traces and logs, and keeps them for the importer."""
