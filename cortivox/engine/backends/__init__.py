"""A backend for each kind of model, with its tuning. It puts together what each task needs."""
