"""Prints the folder of the discovery documents in Google's API client, without running that."""

from importlib.metadata import distribution

client = distribution("google-api-python-client")
print(client.locate_file("googleapiclient/discovery_cache/documents"))
