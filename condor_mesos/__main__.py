from condor_mesos.cli.main import main

main(prog_name="condor-mesos")
