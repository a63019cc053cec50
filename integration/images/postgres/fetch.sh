fetch_conda postgresql=18.6
