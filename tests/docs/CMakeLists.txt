if(OPGATE_TORCH AND NOT OPGATE_SANITIZE)
  opgate_add_pytest(test_pages.py COST 60)
endif()
