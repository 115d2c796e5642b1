#!/usr/bin/env bash
# water.sh FOLDER: makes GROMACS's input for a box of 2,000 water molecules.
set -euo pipefail
mkdir "$1"
cd "$1"
printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' \
    '[ system ]' water '[ molecules ]' >topol.top
printf '%s\n' 'dt = 0.001' 'coulombtype = PME' 'rcoulomb = 0.9' 'rvdw = 0.9' 'tcoupl = v-rescale' \
    'tc-grps = System' 'tau-t = 0.1' 'ref-t = 300' 'gen-vel = yes' 'gen-seed = 1' >grompp.mdp
gmx -quiet -nobackup solvate -cs spc216.gro -box 4 4 4 -o conf.gro -p topol.top &>log
gmx -quiet -nobackup grompp -maxwarn 2 &>>log
