import sys

from hoplight.cli import main

sys.exit(main())
