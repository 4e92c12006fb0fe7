"""From rules and logs to a run folder: candidates, selection and the verdict."""
