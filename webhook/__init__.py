"""The admission webhook, which gates pods.

Each admission review has a thread, in one gunicorn worker process, and only some may wait for a registry.
Other threads look up images, run the informers, reload the certificate and serve probes.
"""
