"""`intentrec serve`: answers over HTTP, keeps histories, and logs what it takes and shows."""
