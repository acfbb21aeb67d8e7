name: shop-python
description: The README's sample, from Python
runtime:
  name: python
  options:
    virtualenv: venv
