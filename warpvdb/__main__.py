import sys

from warpvdb._cli import main

sys.exit(main())
