import sys

from opgate.problems.command import main

sys.exit(main())
