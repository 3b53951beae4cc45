"""What any program needs: files, atomic writes, free memory and cores, progress, extras."""
